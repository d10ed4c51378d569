# Real packages that need a library or a tool at run time, with the debs that repair them.
# It is never built: tests take a few of its files at a time.
# After an edit: tools/bazel run //tools:lock -- tests/integration/audit/images/run_time
format: 1
vendor: cpu
apt: {suites: [trixie]}
debs: [g++, ibverbs-providers, libzbar0t64, make, poppler-utils]
wheels:
  - flashinfer-python==0.6.12
  - megatron-core==0.18.0
  - nemo-automodel==0.2.0
  - ninja
  - numba==0.61.2
  - nvidia-nccl-cu12==2.20.5
  - pdf2image==1.17.0
  - pyzbar==0.1.9
  - triton==3.1.0
without_requirements: [flashinfer-python, megatron-core, nemo-automodel, numba, pdf2image, triton]
