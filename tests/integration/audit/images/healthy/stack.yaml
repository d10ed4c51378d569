# Popular packages that work together. It is never built: each test takes a few, with what they require.
# After an edit: tools/bazel run //tools:lock -- tests/integration/audit/images/healthy
format: 1
vendor: cpu
apt: {suites: [trixie]}
debs:
  - procps  # Ray looks for its processes with ps and pgrep.
wheels:
  - boto3
  - fastapi
  - ipykernel
  - ipython
  - matplotlib
  - mlflow-skinny
  - numba==0.61.2
  - opencv-python-headless
  - pandas
  - pillow
  - pytest
  - ray[default]
  - requests
  - scikit-learn
  - scipy
  - sqlalchemy
  - tensorboard
  - uvicorn[standard]
  - wandb
