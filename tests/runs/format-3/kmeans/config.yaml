input:
- ../data.npz
method: kmeans
clusters: 3
seed: 0
max-iter: 5
tol: 0.0001
