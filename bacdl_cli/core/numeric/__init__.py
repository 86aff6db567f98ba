"""Arrays, linear algebra and sampling."""
