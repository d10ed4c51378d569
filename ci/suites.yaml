# This file says what each of verl 0.9.1's test files needs, and how many of its cases must pass.
# docs/testing-verl.md explains the keys.
format: 1
images: {cpu: cpu, rocm: rocm_gfx942, cuda: cuda_sm90}

files:
  checkpoint_engine/test_block_placement.py: {cases: 15}
  checkpoint_engine/test_fsdp_lora_only_checkpoint_on_cpu.py: {cases: 16}
  checkpoint_engine/test_global_steps_on_cpu.py: {cases: 2}
  checkpoint_engine/test_sglang_fusion_bucketing_on_cpu.py: {cases: 12}
  checkpoint_engine/test_sglang_loader.py: {cases: 6}
  checkpoint_engine/test_sharded_delta.py: {cases: 11}
  experimental/agent_loop/test_agent_loop_extra_fields_schema_on_cpu.py: {cases: 7}
  experimental/agent_loop/test_audio_server_contract_on_cpu.py: {cases: 4}
  experimental/agent_loop/test_call_tool_on_cpu.py: {cases: 8}
  experimental/agent_loop/test_multimodal_position_ids_on_cpu.py: {cases: 1}
  experimental/agent_loop/test_qwen3_tool_parser_on_cpu.py: {cases: 5}
  experimental/agent_loop/test_tool_call_id_on_cpu.py: {cases: 3}
  experimental/fully_async_policy/test_async_genrm_config_on_cpu.py: {cases: 5}
  plugin/test_platform_abstraction.py: {cases: 14}
  single_controller/test_get_set_dispatch_collect_cpu.py: {cases: 1}
  test_base_config_on_cpu.py: {cases: 3}
  test_protocol_on_cpu.py: {cases: 38}
  test_protocol_v2_on_cpu.py: {cases: 38}
  tools/test_function_tool_on_cpu.py: {cases: 32}
  tools/test_mixed_tools_on_cpu.py: {cases: 10}
  trainer/ppo/test_core_algos_on_cpu.py: {cases: 23}
  trainer/ppo/test_dynamic_policy_losses_on_cpu.py: {cases: 1}
  trainer/ppo/test_loss_aggregation_on_cpu.py: {cases: 6}
  trainer/ppo/test_metric_utils_on_cpu.py: {cases: 38}
  trainer/ppo/test_reinforce_pp_multiturn_on_cpu.py: {cases: 6}
  trainer/ppo/test_rollout_corr.py: {cases: 19}
  trainer/ppo/test_rollout_corr_integration.py: {cases: 11}
  trainer/ppo/test_rollout_moe_lb_metrics_on_cpu.py: {cases: 15}
  trainer/ppo/test_spec_decode_metrics_on_cpu.py: {cases: 3}
  trainer/ppo/test_value_loss_normalization_on_cpu.py: {cases: 26}
  trainer/test_constants_ppo_on_cpu.py: {cases: 3}
  trainer/test_multi_trajectories_advantage_on_cpu.py: {cases: 2}

  # These start Ray.
  single_controller/test_auto_padding_on_cpu.py: {cases: 1, cpus: 2, memory_gb: 6, timeout: long}
  single_controller/test_decorator_on_cpu.py: {cases: 3, cpus: 2, memory_gb: 6, timeout: long}
  single_controller/test_fused_workers_on_cpu.py: {cases: 1, cpus: 2, memory_gb: 6, timeout: long}
  single_controller/test_ray_local_envs_on_cpu.py: {cases: 2, cpus: 2, memory_gb: 6, timeout: long}
  single_controller/test_ray_utils_on_cpu.py: {cases: 3, cpus: 2, memory_gb: 6, timeout: long}

  # Never run: the GPU counts come from reading the tests, and no count of cases is recorded.
  checkpoint_engine/test_correctness_on_gpu.py: {gpus: 8, models: [Qwen/Qwen3-8B-Base], timeout: long}
  checkpoint_engine/test_special_server_adapter.py: {gpus: 8, models: [Qwen/Qwen3-VL-2B-Instruct], timeout: long}
  experimental/agent_loop/test_basic_agent_loop.py: {gpus: 8, models: [Qwen/Qwen3-0.6B], timeout: long}
  experimental/agent_loop/test_multi_modal.py: {gpus: 8, models: [Qwen/Qwen3.5-2B], timeout: long}
  experimental/agent_loop/test_standalone_rollout.py: {gpus: 8, models: [Qwen/Qwen2.5-1.5B-Instruct, Qwen/Qwen3-30B-A3B-Instruct-2507], timeout: long}
  single_controller/test_colocated_workers.py: {gpus: 2, timeout: long}
  single_controller/test_colocated_workers_fused.py: {gpus: 2, timeout: long}
  single_controller/test_data_transfer.py: {gpus: 2, timeout: long}
  single_controller/test_device_mesh_register.py: {gpus: 4, timeout: long}
  single_controller/test_driverfunc_to_worker.py: {gpus: 2, timeout: long}
  single_controller/test_high_level_scheduling_api.py: {gpus: 2, timeout: long}
  single_controller/test_nested_worker.py: {gpus: 4, timeout: long}
  single_controller/test_ray_collectives.py: {gpus: 3, timeout: long}
  single_controller/test_rvdz.py: {gpus: 2, timeout: long}
  single_controller/test_split_resource_pool.py: {gpus: 4, timeout: long}
  single_controller/test_worker_group_basics.py: {gpus: 4, timeout: long}
  single_controller/test_worker_group_torch.py: {gpus: 4, timeout: long}

excluded_files:
  checkpoint_engine/test_correctness_on_npu.py:
    reason: It needs an Ascend NPU.
    missing_module: torch_npu
  checkpoint_engine/test_utils.py:
    reason: It holds helpers for other files, and no case.
  experimental/agent_loop/test_gpt_oss_tool_parser.py:
    reason: verl skips its only case as "local test only".

own_files:
  training/test_sft.py:
    cases: 2
    memory_gb: 5
    timeout: long
    models: [HuggingFaceTB/SmolLM2-135M-Instruct]
  training/test_grpo.py: {cases: 5, cpus: 2, memory_gb: 10, timeout: eternal}
  training/test_grpo_parts.py: {cases: 24}
  training/test_grpo_own_code.py: {cases: 2, cpus: 2, memory_gb: 6, timeout: long, slow: true}
  training/test_grpo_seeds.py: {cases: 3, cpus: 2, memory_gb: 10, timeout: eternal, slow: true}
  node/test_verl_check.py: {cases: 39, memory_gb: 4}
