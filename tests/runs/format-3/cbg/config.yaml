input:
- ../data.npz
method: cbg
clusters: 3
seed: 0
lambda: 0.1
max-iter: 5
tol: 0.001
