# This file says what verl's test files at 4cda6af need. docs/testing-verl.md explains the keys.
# Never run: the entries come from neighbouring versions, and cpus and memory_gb are estimates.
# A file with no entry gets no GPU if it is named *_on_cpu.py, and otherwise one.
format: 1
repo_tag: "4cda6af"
images: {cpu: verl_ci, rocm: rocm, cuda: trtllm}

files:
  # These make up TensorRT-LLM's suite.
  workers/rollout/rollout_trtllm/test_adapter.py:
    gpus: 2
    cpus: 4
    memory_gb: 16
    timeout: long
    models: [Qwen/Qwen2.5-1.5B-Instruct]
  workers/rollout/rollout_trtllm/test_async_server.py:
    gpus: 1
    cpus: 4
    memory_gb: 16
    timeout: long
    models: [Qwen/Qwen2.5-0.5B-Instruct]
  workers/rollout/rollout_trtllm/test_trtllm_rollout_utils.py:
    gpus: 1
    cpus: 4
    memory_gb: 32
    timeout: eternal
    models: [Qwen/Qwen2.5-VL-7B-Instruct]
    excluded_cases:
      "TestUnimodalTRTLLMRollout::test_unimodal_generate": &math It needs Qwen/Qwen2.5-Math-7B.
      "TestUnimodalTRTLLMRollout::test_unimodal_batch_generate": *math
      "TestTRTLLMServerLifecycle::test_wake_sleep_cycle": *math

  utils/test_server_profiler.py:
    gpus: 1
    timeout: long
    excluded_cases:
      "TestServerProfilerFunctionality::test_vllm_start_stop_profile": It needs vLLM.

  # These need several GPUs.
  single_controller/test_colocated_workers.py: {gpus: 2, timeout: long}
  single_controller/test_colocated_workers_fused.py: {gpus: 2, timeout: long}
  single_controller/test_data_transfer.py: {gpus: 8, timeout: long}
  single_controller/test_device_mesh_register.py: {gpus: 8, timeout: long}
  single_controller/test_driverfunc_to_worker.py: {gpus: 2, timeout: long}
  single_controller/test_high_level_scheduling_api.py: {gpus: 8, timeout: long}
  single_controller/test_nested_worker.py: {gpus: 4, timeout: long}
  single_controller/test_split_resource_pool.py: {gpus: 8, timeout: long}
  single_controller/test_worker_group_basics.py: {gpus: 4, timeout: long}
  single_controller/test_worker_group_torch.py: {gpus: 4, timeout: long}
  utils/test_activation_offload.py: {gpus: 4, timeout: long}
  utils/test_fsdp_lora_merge.py: {gpus: 2, timeout: long}
  utils/test_normalize_peft_param_name.py: {gpus: 2, timeout: long}
  utils/test_seqlen_balancing.py: {gpus: 2, timeout: long}
  utils/test_torch_functional.py: {gpus: 4, timeout: long}

  # These need no GPU, whatever their names say.
  interactions/test_gsm8k_interaction.py: {}
  interactions/test_interaction_registry.py: {}
  single_controller/test_get_set_dispatch_collect_cpu.py: {}
  trainer/ppo/test_rollout_corr.py: {}
  trainer/ppo/test_rollout_corr_integration.py: {}
  utils/test_timeout_decorator_cpu.py: {}

  # These start Ray, or many processes.
  single_controller/test_auto_padding_on_cpu.py: &crowd {cpus: 2, memory_gb: 6, timeout: long}
  single_controller/test_decorator_on_cpu.py: *crowd
  single_controller/test_fused_workers_on_cpu.py: *crowd
  single_controller/test_ray_local_envs_on_cpu.py: *crowd
  single_controller/test_ray_utils_on_cpu.py: *crowd
  utils/reward_score/test_sandbox_on_cpu.py: *crowd

  workers/config/test_model_config_on_cpu.py:
    excluded_cases:
      "TestHFModelConfigCPU::test_target_modules_raises_on_invalid_type": It needs Qwen/Qwen2.5-0.5B.

# Five of these do not exist at 4cda6af, and we do not know which. Such an entry has no effect.
excluded_files:
  # These are left out of the CPU suite.
  utils/dataset/test_multiturn_sft_dataset_on_cpu.py:
    reason: It needs Qwen models that are not among the required ones.
  utils/dataset/test_rl_dataset_on_cpu.py: &data
    reason: It needs DeepSeek's tokenizers, and data that verl's scripts prepare under ~/data.
  utils/dataset/test_sft_dataset_on_cpu.py: *data
  utils/test_padding_on_cpu.py: {reason: It needs flash-attention., missing_module: flash_attn}
  workers/config/test_critic_config_on_cpu.py: {reason: verl skips all of its cases.}
  workers/rollout/test_vllm_cli_args_on_cpu.py: &vllm {reason: It needs vLLM., missing_module: vllm}

  # These are left out of the GPU suite.
  checkpoint_engine/test_special_server_adapter.py: &server
    reason: verl runs it against a vLLM or SGLang server.
  experimental/agent_loop/test_basic_agent_loop.py: *server
  experimental/agent_loop/test_multi_modal.py: *server
  experimental/agent_loop/test_standalone_rollout.py: *server
  experimental/reward_loop/test_agent_loop_reward_manager.py: *server
  experimental/reward_loop/test_agent_reward_loop_colocate.py: *server
  experimental/reward_loop/test_agent_reward_loop_standalone.py: *server
  experimental/reward_loop/test_math_verify.py: *server
  experimental/reward_loop/test_reward_model_disrm.py: *server
  experimental/reward_loop/test_reward_model_genrm.py: *server
  utils/test_bucketed_weight_transfer.py: *vllm
  utils/test_shared_memory.py: *vllm
  workers/rollout/rollout_vllm/test_vllm_abort.py: *vllm
  workers/rollout/rollout_sglang/test_http_server_engine.py: &sglang
    reason: It tests the SGLang rollout.
    missing_module: sglang
  workers/rollout/test_sglang_async_rollout_multimodal_delta.py: *sglang
  workers/rollout/test_sglang_rollout_sharding_manager.py: *sglang

  single_controller/test_ray_collectives.py: &cupy {reason: It needs CuPy., missing_module: cupy}
  single_controller/test_rvdz.py: *cupy
  utils/test_mlflow_key_sanitization.py: {reason: It needs MLflow., missing_module: mlflow}
  checkpoint_engine/test_correctness_on_gpu.py: {reason: It needs Qwen/Qwen3-8B-Base.}

  checkpoint_engine/test_correctness_on_npu.py: &npu
    reason: It is for Ascend NPUs.
    missing_module: torch_npu
  utils/test_check_ipc_version_support_on_npu.py: *npu
  utils/test_special_mstx_profile.py: *npu

  utils/test_special_linear_cross_entropy_tp.py: &torchrun
    reason: verl starts it with torchrun, not with pytest.
  utils/test_special_megatron_kl_loss_tp.py: *torchrun
  workers/actor/test_special_dp_actor.py: *torchrun
  workers/critic/test_special_dp_critic.py: *torchrun

  experimental/vla/test_sim_envs.py: &apart
    reason: verl's own run of its GPU unit tests leaves it out.
  models/test_engine.py: *apart
  models/test_tiled_mlp_accuracy.py: *apart
  models/test_transformer.py: *apart
  models/test_transformers_ulysses.py: *apart
  special_distributed/test_fsdp_ckpt.py: *apart
  special_distributed/test_mcore_config_converter.py: *apart
  special_distributed/test_tensor_dict.py: *apart
  special_distributed/test_torch_functional.py: *apart
  special_e2e/sft/test_sp_loss_match.py: *apart
  special_sanity/test_config_docs.py: *apart
  special_sanity/test_import.py: *apart
  workers/rollout/test_hf_rollout.py: *apart

  checkpoint_engine/test_utils.py: {reason: "It holds helpers for other files, and no case."}
  experimental/agent_loop/test_gpt_oss_tool_parser.py:
    reason: verl skips its only case as "local test only".
  utils/test_check_profiler_output.py: {reason: "It is a script, with no case."}
