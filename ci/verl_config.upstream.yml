# This file says what the suites test under --config=upstream.
# docs/upstream-cuda.md says where each installed package comes from.
verl_config:
  repo_url: https://github.com/volcengine/verl.git
  repo_tag: "4cda6af"  # Change it in third_party/verl/ci_git.yaml and suites.upstream.yaml too.
  test_dir: tests

  env_vars:
    - NVSHMEM_DIR=/usr/local/lib/python3.12/dist-packages/nvidia/nvshmem
    - LD_LIBRARY_PATH=${NVSHMEM_DIR}/lib:${LD_LIBRARY_PATH}
    - PATH=${NVSHMEM_DIR}/bin:${PATH}
    - TRTLLM_TEST_MODEL_PATH_ROOT=/tmp/verl-models

  # On a machine without this folder, the models come from Hugging Face.
  ci_model_cache: /scratch.trt_llm_data/llm-models

  required_models:
    - Qwen/Qwen2.5-0.5B-Instruct
    - Qwen/Qwen2.5-1.5B-Instruct
    - Qwen/Qwen2.5-VL-7B-Instruct
