format: 1
include: [../shared/verl_waivers.yaml]
include_if_locked: [../shared/cluster_tools.yaml, megatron_bridge.yaml]
description: verl 0.9.1 with CUDA 13, flash-attention, TransformerEngine and vLLM
vendor: cuda
architectures: [sm_90]

apt:
  suites: [trixie]
debs: [curl, g++, git, ibverbs-providers, libnuma1, libtbb12, make, procps]

conda:
  - packaging<26  # For tensordict.
  - setuptools<81  # For vLLM.

native: [flash_attention, mbridge, qwen_vl_utils, transformer_engine, verl, vllm]
native_if_locked: [cuda_compat, smollm2, verl_check, verl_cpu_grpo, verl_cpu_sft]
wheels:
  - cachetools
  - cuda-toolkit[cccl,crt,nvcc,nvvm]  # For the kernels that vLLM and flashinfer compile at run time.
  - liger-kernel
  - matplotlib
  - megatron-core==0.18.0
  - nvidia-nvshmem-cu13
  - nvtx
  - pytest-asyncio
  - ray[default]==2.54.1
  - torch==2.11.0
  - transformers==5.9.0
  - trl==0.27.0
  # What verl's trainers and tests import but its base requirements leave out.
  - mathruler
  - pytest-rerunfailures
  - TransferQueue>=0.1.10
# The parts of the compiler work only at matching versions, and do not pin each other.
constraints:
  - cuda-toolkit==13.0.2
  - nvidia-cuda-cccl==13.0.85
  - nvidia-cuda-crt==13.0.88
  - nvidia-cuda-nvcc==13.0.88
  - nvidia-nvvm==13.0.88

env:
  CUDA_HOME: ${SITE_PACKAGES}/nvidia/cu13
  TORCH_CUDA_ARCH_LIST: ${ARCHITECTURE_VERSIONS}
  NVSHMEM_DIR: ${SITE_PACKAGES}/nvidia/nvshmem
  PATH: ${NVSHMEM_DIR}/bin:${CUDA_HOME}/bin:${PATH}:/usr/local/nvidia/bin
  LD_LIBRARY_PATH: ${NVSHMEM_DIR}/lib:${CUDA_HOME}/lib:/usr/local/nvidia/lib:/usr/local/nvidia/lib64
  USER: verl  # Under a uid with no passwd entry, torch 2.11 cannot be imported without it.
  # NVIDIA's container toolkit reads these to decide what to mount.
  NVIDIA_VISIBLE_DEVICES: all
  NVIDIA_DRIVER_CAPABILITIES: compute,utility
workdir: /workspace/verl

# A wheel cannot hold links, and linkers look for these names.
links:
  ${SITE_PACKAGES}/nvidia/nvshmem/lib/libnvshmem_host.so: libnvshmem_host.so.3
  ${SITE_PACKAGES}/nvidia/cu13/lib/libcublas.so: libcublas.so.13
  ${SITE_PACKAGES}/nvidia/cu13/lib/libcublasLt.so: libcublasLt.so.13
  ${SITE_PACKAGES}/nvidia/cu13/lib/libcudart.so: libcudart.so.13
  ${SITE_PACKAGES}/nvidia/cu13/lib/libnvrtc.so: libnvrtc.so.13
  ${SITE_PACKAGES}/nvidia/cu13/lib64: lib
  # Where the env_vars of TensorRT-LLM's verl_config.yml look for NVSHMEM.
  /usr/local/lib/python3.12/dist-packages: ${SITE_PACKAGES}
  /usr/local/cuda: ${SITE_PACKAGES}/nvidia/cu13

prune:
  # With pip, whichever of two packages is installed last would win these paths.
  - package: nvidia-cutlass-dsl-libs-base  # The CUDA 12 build of what the cu13 package has.
    paths:
      - ${SITE_PACKAGES}/nvidia_cutlass_dsl/lib
      - ${SITE_PACKAGES}/nvidia_cutlass_dsl/python_packages
  - package: flashinfer-python  # A build script, shipped by mistake.
    paths: ["${SITE_PACKAGES}/build_backend.py"]
  - package: torch-c-dlpack-ext  # Built for torch 2.4 to 2.9.
    paths: ["${SITE_PACKAGES}/torch_c_dlpack_ext/libtorch_c_dlpack_addon_torch2[4-9]-*"]
  # Nothing in the image can use the rest.
  - package: flashinfer-cubin  # Its kernels are for Blackwell.
    other_architectures_in: ["${SITE_PACKAGES}/flashinfer_cubin/cubins"]
  - package: nvidia-cuda-nvrtc  # A second build of NVRTC, which no program opens.
    paths: ["${SITE_PACKAGES}/nvidia/cu13/lib/libnvrtc*.alt.so*"]
  - package: tokenspeed-triton  # Its code generator for AMD's GPUs.
    paths: ["${SITE_PACKAGES}/tokenspeed_triton/backends/amd/lib/*.so"]
  - package: triton
    paths: ["${SITE_PACKAGES}/triton/backends/nvidia/lib/cupti/*.a"]
  - package: xgrammar
    paths: ["${SITE_PACKAGES}/xgrammar/lib/libxgrammar.a"]

layers:
  compiler: [nvidia-cuda-nvrtc, nvidia-nvvm]
  cutlass: [nvidia-cutlass-dsl-libs-*]
  data: [cuda-compat, smollm2-*]
  kernels: [cupy-*, flashinfer-cubin]
  patched: [mbridge, qwen-vl-utils, verl-check, verl-cpu-*]
  transformers: [transformers]  # It moves with every new model, and has the most Python to compile.

audit:
  max_size_gb: 7
  waivers:
    - check: gpu-code
      package: "*"
      match: [flashinfer_cubin/cubins/, tokenspeed_mla/objs, vllm/_qutlass_C]
      reason: These kernels use Blackwell's instructions, and vLLM chooses them only there.
    - check: names
      package: liger-kernel
      match: [/_ascend/, ops/cutedsl/, ops/cutile/]
      reason: These back ends are not its default, which is Triton.
    - check: names
      package: "*"
      match:
        - triton.tools.experimental_descriptor
        - pyarrow.PyExtensionType
      reason: This code is chosen only beside other versions than the image's.
    - check: names
      package: "*"
      match:
        - flash_attn/cute/
        - ray/data/util/torch_utils.py
        - ray/llm/
        - vendored_templates/cutedsl_grouped_gemm.py
      reason: These parts are broken as published. verl uses them only for the models that docs/images.md names.
    - check: calls
      package: "*"
      match: [flash_attn/cute/, vllm/third_party/fmha_sm100/cute/]
      reason: These kernels are FlashAttention 4's and Blackwell's, and need another CuTe DSL. Hopper uses others.
    - check: calls
      package: vllm
      match: torch.distributed.split_group
      reason: vLLM calls it only with VLLM_DISTRIBUTED_USE_SPLIT_GROUP=1, which needs a newer torch.
    - check: commands
      package: trl
      match: No module named 'weave'
      reason: Its trainers misread transformers 5.9's test for a package. verl uses only its value head.
    - check: libraries
      package: verl-check
      match: libgdrapi.so.2
      reason: Only the upstream images have gdrcopy, and verl-check skips that check in the others.
