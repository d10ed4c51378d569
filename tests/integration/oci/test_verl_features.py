"""The features of verl that third_party/verl/patches repairs work, as far as a CPU can show.

Each script runs verl's own code against the image's real megatron-core or vLLM. Only what needs a
GPU is replaced, and the script says so where it does.
"""

import os

import pytest

from support.images import ImageShell


@pytest.fixture(scope="module")
def shell(shared_store):
    return ImageShell(os.environ["IMAGE"], shared_store)


def run(shell, source, ranks=0):
    """The script asserts for itself. With `ranks`, that many processes each run its main()."""
    start = f"on_ranks(main, {ranks})" if ranks else "main()"
    script = f"{source}\nif __name__ == '__main__':\n    {start}\n    print('finished')"
    assert shell.python(START + script).endswith("finished")


START = """
import os
os.environ.update(HOME="/tmp", TORCH_COMPILE_DISABLE="1", OMP_NUM_THREADS="1")
import pathlib, time, types
import pytest, torch
"""

MEGATRON = """
import torch.distributed as dist

def on_ranks(main, count):
    global mpu, engines, GPTModel, TransformerConfig, get_gpt_layer_local_spec
    from megatron.core import parallel_state as mpu
    from megatron.core.models.gpt import GPTModel
    from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
    from megatron.core.transformer import TransformerConfig
    from verl.workers.engine.megatron import transformer_impl as engines
    torch.multiprocessing.start_processes(one_rank, (main, count), count, start_method="fork")

def one_rank(rank, main, count):
    # Megatron names the GPU even where any device would do.
    torch.cuda.current_device = lambda: "cpu"
    torch.cuda.synchronize = lambda: None
    torch.Tensor.cuda = lambda self: self
    empty = torch.empty
    torch.empty = lambda *a, **k: empty(*a, **k | {"device": "cpu"} if "device" in k else k)
    empty_like = torch.empty_like
    torch.empty_like = lambda *a, **k: empty_like(*a, **k | {"device": "cpu"})
    dist.init_process_group("gloo", "file:///tmp/ranks", rank=rank, world_size=count)
    main()
    dist.barrier()

def engine(**options):
    '''A Megatron engine that has made its process groups, and nothing else.'''
    from verl.workers.config import McoreEngineConfig
    made = object.__new__(engines.MegatronEngine)
    made.engine_config = McoreEngineConfig(**options)
    made._init_device_mesh()
    return made

def tiny_gpt(seed, attention=None):
    from megatron.core.transformer.torch_norm import WrappedTorchNorm
    torch.manual_seed(seed)
    config = TransformerConfig(
        num_layers=2, hidden_size=32, num_attention_heads=2, use_cpu_initialization=True,
        hidden_dropout=0, attention_dropout=0, init_method_std=0.3,
    )
    spec = get_gpt_layer_local_spec()
    if attention:
        spec.submodules.self_attention.submodules.core_attention = attention
    # TransformerEngine's norm, the default where it is installed, needs a GPU.
    from megatron.core.transformer.transformer_block import TransformerBlockSubmodules
    block = TransformerBlockSubmodules([spec, spec], WrappedTorchNorm)
    return GPTModel(config, block, 64, 64, position_embedding_type="rope")
"""

ASYNC_SAVE = """
def main():
    from megatron.core.dist_checkpointing.strategies.filesystem_async import FileSystemWriterAsync
    from megatron.core.tensor_parallel import get_cuda_rng_tracker
    from omegaconf import OmegaConf
    from verl.trainer.config import CheckpointConfig
    from verl.utils.checkpoint.megatron_checkpoint_manager import MegatronCheckpointManager
    from verl.workers.engine_workers import ActorRolloutRefWorker, TrainingWorker

    # The model's part is held back, so that a part that comes after it could overtake it.
    write, go = FileSystemWriterAsync.write_preloaded_data, pathlib.Path("/tmp/go")
    def held_back(*arguments, write_bucket, **options):
        while "/model/" in write_bucket[0] and not go.exists():
            time.sleep(0.05)
        return write(*arguments, write_bucket=write_bucket, **options)
    FileSystemWriterAsync.write_preloaded_data = staticmethod(held_back)

    def manager(model):
        contents = ["model", "extra"]
        return MegatronCheckpointManager(
            OmegaConf.create({"model": {"path": "none"}}),
            CheckpointConfig(save_contents=contents, load_contents=contents, async_save=True),
            None, model.config, "actor", [model], "gpt", None, torch.float32, False, None,
            None, None, False, use_dist_checkpointing=True,
        )

    worker = object.__new__(ActorRolloutRefWorker)
    worker.actor = object.__new__(TrainingWorker)
    worker.actor.engine = engine()
    get_cuda_rng_tracker().set_states({"model-parallel-rng": torch.get_rng_state()})
    model, folder = tiny_gpt(1), pathlib.Path("/tmp/saved")
    latest, saving, expected = folder / "latest_checkpointed_iteration.txt", manager(model), {}

    def save_and_go_on(step):
        expected[step] = [each.detach().clone() for each in model.parameters()]
        saving.save_checkpoint(f"{folder}/global_step_{step}/actor", global_step=step)
        for each in model.parameters():
            each.data += 1

    save_and_go_on(1)
    time.sleep(2)
    worker.async_calls_finalize_fn_exec(blocking=False)
    assert not latest.exists()
    dist.barrier()
    go.touch()
    save_and_go_on(2)
    dist.barrier()
    assert latest.read_text() == "1"
    dist.barrier()
    worker.async_calls_finalize_fn_exec(blocking=True)
    dist.barrier()
    assert latest.read_text() == "2"
    for step, values in expected.items():
        loaded = tiny_gpt(2)
        manager(loaded).load_checkpoint(f"{folder}/global_step_{step}/actor")
        torch.testing.assert_close(list(loaded.parameters()), values, rtol=0, atol=0)
"""

DYNAMIC_CP = """
class Attention(torch.nn.Module):
    '''In place of TransformerEngine's: causal attention over sequences that a group shares.'''

    def __init__(self, **_):
        super().__init__()

    def forward(self, q, k, v, *_, packed_seq_params, **__):
        from torch.distributed.nn.functional import all_reduce
        group, starts = packed_seq_params.cp_group, packed_seq_params.cu_seqlens_q_padded.tolist()
        size, rank = (group.size(), group.rank()) if group else (1, 0)
        sequences = [torch.arange(*ends) for ends in zip(starts, starts[1:])]
        owner = torch.cat([torch.full_like(each, n) for n, each in enumerate(sequences)])
        places = [torch.cat(sequences)]
        if size > 1:  # Each rank has one piece from either end of every sequence.
            pieces = [each.chunk(2 * size) for each in sequences]
            places = [torch.cat([p[n] for p in pieces for n in (r, ~r)]) for r in range(size)]
            shares = (torch.cat([each * (r == rank) for r in range(size)]) for each in (k, v))
            k, v = (all_reduce(each, group=group) for each in shares)
        mine, everyones = places[rank][:, None], torch.cat(places)
        visible = (mine >= everyones) & (owner[mine] == owner[everyones])
        heads = (each.transpose(0, 1) for each in (q, k, v))
        return torch.nn.functional.scaled_dot_product_attention(*heads, visible).transpose(0, 1)

def main():
    from tensordict import TensorDict
    from verl.models.mcore.model_forward import gptmodel_forward_model_engine as forward
    from verl.utils import dynamic_cp_scheduler as dcp

    ours = engine(dynamic_context_parallel=True, max_seqlen_per_dp_cp_rank=16)
    assert ours.get_data_parallel_group().size() == 1
    model, whole = tiny_gpt(1, Attention), mpu.get_data_parallel_group(with_context_parallel=True)
    samples = [torch.randint(64, (length,)) for length in (5, 29, 12, 9, 3, 14)]
    tokens = torch.nested.as_nested_tensor(samples, layout=torch.jagged)
    batch = TensorDict({"input_ids": tokens}, len(samples))

    expected = forward(model, tokens, {})
    expected.values().square().sum().backward()
    gradients = [each.grad for each in model.parameters()]
    model.zero_grad()

    outputs, sizes = [], set()
    for part in dcp.DynamicCPScheduler(16, 2, 1).schedule(batch, whole, tp_size=1):
        size, padding = part["local_cp_size"], part.get(dcp.DCP_PADDING_MASK).data
        logits = forward(
            model, part["input_ids"], {}, local_cp_size=size, router_padding_mask=padding[None]
        )
        logits.values().square().sum().backward()
        sizes.add(size)
        marks = {key: part.get(key).data for key in (dcp.DCP_SAMPLE_IDS, dcp.DCP_GROUP_LEADER)}
        outputs.append({"model_output": {"logits": logits}, **marks})
    assert sizes == {1, 2}
    found = dcp.postprocess_dynamic_cp_batch(outputs, len(samples), whole)["model_output"]["logits"]
    torch.testing.assert_close(found.values(), expected.values(), rtol=1e-3, atol=1e-3)
    for each, gradient in zip(model.parameters(), gradients):
        dist.all_reduce(each.grad)
        assert (error := (each.grad - gradient).norm() / gradient.norm()) < 1e-3, error
"""

SCHEDULES = """
def main():
    import itertools, random
    from verl.utils.dynamic_cp_scheduler import get_megatron_dynamic_cp_scheduler_cls

    scheduler = get_megatron_dynamic_cp_scheduler_cls()
    random.seed(0)
    for ranks, count, longest in itertools.product((2, 4, 6, 8, 12, 64), range(1, 60), (0, 1)):
        lengths = [random.randint(1, 100 * ranks**longest) for _ in range(count)]
        placed = []
        for batch in scheduler(100, 1, ranks, None).get_groups_and_subsamples(enumerate(lengths)):
            assert len(batch) == ranks and all(batch)
            for ids, members in itertools.groupby(range(ranks), batch.__getitem__):
                first, *others = members
                size = 1 + len(others)
                assert size == ranks or (size.bit_count() == 1 and ranks % size == 0)
                assert first % size == 0 and sum(lengths[n] for n in ids) <= 100 * size
                placed += ids
        assert sorted(placed) == list(range(count))
"""

NOT_DENSE = """
def main():
    import inspect
    from megatron.core.transformer import TransformerConfig, moe, multi_latent_attention
    from megatron.core.transformer.moe import router
    from verl.workers.config import McoreEngineConfig
    from verl.workers.engine.megatron.transformer_impl import _check_dcp_unsupported_features

    assert "packed_seq_params" not in inspect.getsource(router)
    assert "packed_seq_params.local_cp_size is None" in inspect.getsource(multi_latent_attention)

    def check(**options):
        _check_dcp_unsupported_features(
            McoreEngineConfig(dynamic_context_parallel=True, max_seqlen_per_dp_cp_rank=16),
            types.SimpleNamespace(model_type="language_model", hf_config=None),
            TransformerConfig(num_layers=2, hidden_size=32, num_attention_heads=2, **options),
        )

    check()
    with pytest.raises(NotImplementedError, match="only dense models.*num_moe_experts"):
        check(num_moe_experts=4)
"""

QAT_TRAINING = """
os.environ["TRITON_INTERPRET"] = "1"  # verl's Triton kernel then runs on the CPU.

def main():
    import transformers
    from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
    from verl.utils.qat import apply_qat, enable_qat_fuse, quantizer

    quantizer.get_torch_device = lambda: types.SimpleNamespace(empty_cache=lambda: None)
    for mode in ("w4a16", "w4a4"):
        torch.manual_seed(0)
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(
            vocab_size=64, hidden_size=64, intermediate_size=64, num_hidden_layers=1,
            num_attention_heads=2,
        ))
        enable_qat_fuse(apply_qat(model, {"enable": True, "mode": mode}))
        tokens = torch.randint(64, (1, 8))
        model(tokens, labels=tokens).loss.backward()
        export = quantizer.QATQuantizer(mode, device=torch.device("cpu")).quantize_with_fusion
        exported = dict(export(model.state_dict()))
        layers = {n: m for n, m in model.named_modules() if n.endswith("_proj")}
        assert len(layers) == 7
        for name, layer in layers.items():
            assert layer.weight.grad.norm() > 0
            assert (f"{name}.input_global_scale" in exported) == (mode == "w4a4")
            scale = exported[f"{name}.weight_scale"].float().repeat_interleave(16, 1)
            values = unpack_fp4_from_uint8(exported[f"{name}.weight_packed"], 64, 64, torch.float32)
            served = values * scale / exported[f"{name}.weight_global_scale"]
            trained = layer._fake_quantize_weight(layer.weight)
            assert 0.05 < (served - layer.weight).norm() / layer.weight.norm() < 0.15
            assert torch.isclose(served, trained, rtol=1e-4).float().mean() > 0.9
"""

QAT_ROLLOUT = """
def main():
    import contextlib
    from unittest import mock
    import vllm._custom_ops
    from compressed_tensors.quantization import preset_name_to_scheme
    from vllm import config, distributed
    from vllm.model_executor.kernels.linear.nvfp4 import cutlass, marlin
    from vllm.model_executor.layers.fused_moe import FusedMoE
    from vllm.model_executor.layers.fused_moe.experts.marlin_moe import MarlinExperts
    from vllm.model_executor.layers.fused_moe.experts.cutlass_moe import CutlassExpertsFp4
    from vllm.model_executor.layers.fused_moe.oracle.nvfp4 import NvFp4MoeBackend
    from vllm.model_executor.layers.linear import MergedColumnParallelLinear
    from vllm.model_executor.layers.quantization.compressed_tensors import compressed_tensors
    from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe import (
        compressed_tensors_moe_w4a4_nvfp4 as moe,
    )
    from vllm.model_executor.layers.quantization.compressed_tensors.schemes import (
        compressed_tensors_w4a4_nvfp4 as dense,
    )
    from vllm.model_executor.layers.quantization.utils import marlin_utils
    from verl.utils import qat
    from verl.utils.qat import quantizer

    # With no GPU, the test chooses the kernels, and a reshape stands for Marlin's repacking.
    quantizer.get_torch_device = mock.Mock()
    torch.Tensor.cuda = lambda self: self
    marlin_utils.num_compute_units = lambda _: 1
    vllm._custom_ops.gptq_marlin_repack = lambda b_q_weight, size_k, **_: (
        b_q_weight.reshape(size_k // 16, -1).clone()
    )
    compressed_tensors.CompressedTensorsConfig._check_scheme_supported = lambda *_, **__: True
    kernels = {
        "w4a16": ("NVFP4A16", marlin.MarlinNvFp4LinearKernel, "MARLIN", MarlinExperts),
        "w4a4": ("NVFP4", cutlass.CutlassNvFp4LinearKernel, "VLLM_CUTLASS", CutlassExpertsFp4),
    }
    stack = contextlib.ExitStack()
    settings = config.VllmConfig(device_config=config.DeviceConfig("cpu"))
    stack.enter_context(config.set_current_vllm_config(settings))
    distributed.init_distributed_environment(1, 0, "file:///tmp/ranks", 0, "gloo")
    distributed.initialize_model_parallel(backend="gloo")
    torch.set_grad_enabled(False)
    qat.apply_qat_patches()
    qat.apply_qat_patches()

    def load(model, mode, seed):
        torch.manual_seed(seed)
        owners = ["mlp", "experts.0", "experts.1"]
        names = [f"layers.0.{o}.{n}_proj" for o in owners for n in ("gate", "up", "down")]
        weights = {f"{name}.weight": torch.randn(128, 128) * seed for name in names}
        weights |= {f"{name}.input_global_scale": torch.tensor([9.0 * seed]) for name in names}
        weights |= {f"{name}.bias": torch.randn(128) for name in names[:2]}
        export = quantizer.QATQuantizer(mode, device=torch.device("cpu")).quantize_with_fusion
        for name, value in export(weights):
            *_, owner, projection, kind = name.split(".")
            if owner != "mlp":
                shard = {"gate_proj": "w1", "up_proj": "w3", "down_proj": "w2"}[projection]
                target = f"{'w2' if shard == 'w2' else 'w13'}_{kind}"
                parameter = getattr(model[1].routed_experts, target)
                parameter.weight_loader(parameter, value, target, shard, int(owner))
            elif projection != "down_proj":
                parameter = getattr(model[0], kind)
                parameter.weight_loader(parameter, value, int(projection == "up_proj"))
        qat.manual_process_weights_after_loading(model)

    def loaded(mode, seed):
        preset, linear, backend, experts = kernels[mode]
        dense.init_nvfp4_linear_kernel = lambda **_: object.__new__(linear)
        moe.select_nvfp4_moe_backend = lambda **_: (NvFp4MoeBackend[backend], experts)
        scheme = preset_name_to_scheme(preset, ["Linear"]).model_dump()
        options = {"params_dtype": torch.bfloat16, "prefix": f"{mode}.{seed}"}
        options["quant_config"] = compressed_tensors.CompressedTensorsConfig.from_config(
            {"format": "nvfp4-pack-quantized", "config_groups": {"all": scheme}, "ignore": []}
        )
        model = torch.nn.Sequential(
            MergedColumnParallelLinear(128, [128, 128], **options),
            FusedMoE(2, 1, 128, 128, **options),
        )
        load(model, mode, seed)
        return model

    def read_by_kernels(model):
        experts = model[1].routed_experts
        scales = experts.quant_method.moe_kernel.fused_experts.quant_config
        found = dict(model.named_parameters()) | vars(experts)
        for name in ("w1_scale", "w2_scale", "g1_alphas", "g2_alphas", "a1_gscale", "a2_gscale"):
            found[name] = getattr(scales, name)
        unread = "input_global_scale" if scales.use_nvfp4_w4a16 else "none"
        return {n: t for n, t in found.items() if torch.is_tensor(t) and not n.endswith(unread)}

    def contents(tensors):
        return {n: t.flatten().clone().view(torch.uint8).tolist() for n, t in tensors.items()}

    for mode in kernels:
        model = loaded(mode, 1)
        captured = read_by_kernels(model)  # As a CUDA graph holds them.
        for seed in (2, 3):
            before = contents(captured)
            qat.prepare_qat_for_load_weights(model, torch.device("cpu"))
            load(model, mode, seed)
            fresh = contents(read_by_kernels(loaded(mode, seed)))
            assert before != fresh == contents(captured) == contents(read_by_kernels(model))
"""

UNREACHED = """
def main():
    import ast, importlib.metadata, re
    from packaging.version import Version
    import verl
    from verl.utils.vllm import vllm_fp8_utils as fp8

    # The function that needs maybe_post_process_fp8_weight_block is not chosen.
    patchers = fp8.build_fp8_method_patchers(Version(importlib.metadata.version("vllm")))
    assert fp8.process_weights_after_loading_for_vllm14 not in [each.start() for each in patchers]

    waived = re.compile(
        r"flash_attn\\.(cute|ops\\.triton\\.(k_activations|linear|mlp))|ray\\.(llm|data)\\b"
        r"|megatron\\.core\\.ssm|glm4_vl\\.inference|read_video|gemma4_unified|tokenizers\\.grok2"
        r"|cutensor|diffusers|plugins\\.vllm|multimodal_gen|torchao_utils|deep_gemm_wrapper"
    )
    imported = set()
    for file in pathlib.Path(verl.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {f"{getattr(node, 'module', '')}.{each.name}" for each in node.names}
    assert "flash_attn.ops.triton.cross_entropy.cross_entropy_loss" in imported
    assert not list(filter(waived.search, imported))
"""


def test_an_asynchronous_checkpoint_is_written_in_the_background_and_loads(shell):
    run(shell, MEGATRON + ASYNC_SAVE, ranks=2)


def test_dynamic_context_parallelism_gives_the_logits_and_gradients_of_one_rank(shell):
    run(shell, MEGATRON + DYNAMIC_CP, ranks=2)


def test_each_sample_is_scheduled_once_in_an_aligned_group_that_has_room(shell):
    run(shell, SCHEDULES)


def test_dynamic_context_parallelism_refuses_layers_that_megatron_cannot_regroup(shell):
    run(shell, NOT_DENSE)


def test_qat_exports_the_weights_that_training_simulated(shell):
    run(shell, QAT_TRAINING)


def test_qat_updates_vllms_layers_in_place_to_what_a_fresh_load_gives(shell):
    run(shell, QAT_ROLLOUT)


def test_verl_does_not_use_the_code_that_is_still_waived(shell):
    run(shell, UNREACHED)
