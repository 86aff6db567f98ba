"""The clustering methods. ``registry`` lists them, and ``base`` says what each provides."""
