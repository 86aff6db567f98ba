input:
- ../table.csv
method: bacdl
clusters: 2-4
seed: 0
lambda: 1.0
beta: 0.1
max-iter: 30
tol: 0.001
without: []
resamples: 3
