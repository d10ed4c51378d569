# The releases that repair ../failing. It is never built: tests take some of its wheels.
# After an edit: tools/bazel run //tools:lock -- tests/integration/audit/images/failing_repaired
format: 1
vendor: cpu
python: "3.10"
apt: {suites: [bookworm]}
wheels:
  - click==8.2.1
  - opentelemetry-proto==1.37.0
  - tensorboard==2.21.0
  - uvloop==0.21.0
  - litellm==1.77.0  # It holds a copy of the vocabulary that openai-harmony downloads.
without_requirements: [litellm, opentelemetry-proto, tensorboard]
