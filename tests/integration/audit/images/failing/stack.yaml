# Real packages that import, and then fail when they run. It is never built: tests take some of its files.
# After an edit: tools/bazel run //tools:lock -- tests/integration/audit/images/failing
format: 1
vendor: cpu
python: "3.10"
apt: {suites: [bookworm]}  # Its libstdc++ is older than conda's.
conda: [pyicu]
wheels:
  - ray[default]==2.49.2
  - click==8.3.0
  - opentelemetry-proto==1.11.1
  - protobuf==6.32.1
  - tensorboard==2.20.0
  - sglang==0.5.3
  - uvloop==0.22.1
  - openai-harmony==0.0.4
  - pyarrow==21.0.0
without_requirements: [sglang]
