input:
- ../data.npz
method: bacdl
clusters: 3
seed: 0
lambda: 1.0
beta: 0.1
max-iter: 5
tol: 0.001
without: []
