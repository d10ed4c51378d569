# The audit runs each call whose `packages` are all installed. A finding names the first of them.
# A call must work with every release that `packages` allows, on Python 3.8, and with no GPU.
# The slowest come first, so that the others run beside them.
format: 1
smoke_calls:
  - name: ray-init
    packages: [ray>=2]
    seconds: 180
    code: |
      import glob, os, re, time
      os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
      import ray
      FAULTS = "AttributeError|ImportError|ModuleNotFoundError|NameError|TypeError|VersionError"
      try:
          ray.init(
              address="local", num_cpus=1, num_gpus=0, object_store_memory=80 << 20,
              include_dashboard=False, _node_ip_address="127.0.0.1", _temp_dir="/tmp/ray",
          )
          assert ray.get(ray.remote(lambda x: x + 1).remote(1), timeout=90) == 2
          # A task can end before the agent has started, and the node dies with its agent.
          for _ in range(200):
              logs = glob.glob("/tmp/ray/session_2*/logs/dashboard_agent.log")
              said = "".join(open(log, errors="replace").read() for log in logs)
              assert "working abnormally" not in said, "its agent has stopped"
              if re.search(r"Loaded \d+ modules", said):
                  break
              time.sleep(0.1)
      except Exception as error:
          # The driver sees only that the node is gone. The cause is in an agent's log.
          for log in glob.glob("/tmp/ray/session_2*/logs/*agent*"):
              found = re.findall(rf"(?m)^[\w.]*(?:{FAULTS}): .*", open(log, errors="replace").read())
              if found:
                  raise RuntimeError(f"{os.path.basename(log)} says: {found[-1]}") from None
          if re.search(f"{FAULTS}|ValueError|FileNotFoundError|PermissionError", repr(error)):
              raise
          raise TimeoutError(f"Ray did not come up: {error}") from None
      ray.shutdown()

  - name: ray-agent
    packages: [ray>=2]
    code: |
      import ray.dashboard.agent
      from ray.dashboard import utils
      utils.get_all_modules(utils.DashboardAgentModule)

  - name: verl-trainer
    packages: [verl>=0.4, torch]
    code: |
      import torch, verl, verl.trainer.main_ppo
      batch = verl.DataProto.from_dict({"a": torch.ones(4, 2)})
      assert len(verl.DataProto.concat(batch.chunk(2))) == 4

  - name: transformers-model
    packages: [transformers>=4.30, torch>=2]
    code: |
      import torch, transformers
      if transformers.is_torch_available():
          config = transformers.LlamaConfig(
              vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=1,
              num_attention_heads=2, pad_token_id=0,
          )
          transformers.AutoModelForCausalLM.from_config(config).save_pretrained("model")
          model = transformers.AutoModelForCausalLM.from_pretrained("model")
          tokens = torch.tensor([[1, 3, 4]])
          model(tokens, labels=tokens).loss.backward()
          model.generate(tokens, max_new_tokens=2, do_sample=False)

  - name: transformers-chat
    packages: [transformers>=4.35, tokenizers, jinja2]
    code: |
      import tokenizers, transformers
      model = tokenizers.models.WordLevel({"a": 0}, unk_token="a")
      tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(model))
      tokenizer.chat_template = "{% for m in messages %}{{ m.content }}{% endfor %}"
      tokenizer.apply_chat_template([{"role": "user", "content": "a"}])

  - name: torch-step
    packages: [torch>=2]
    code: |
      import torch
      model = torch.nn.Linear(4, 4)
      optimizer = torch.optim.AdamW(model.parameters())
      model(torch.ones(2, 4)).sum().backward()
      optimizer.step()
      torch.save(model.state_dict(), "model.pt")
      model.load_state_dict(torch.load("model.pt"))

  - name: torch-numpy
    packages: [torch, numpy]
    fix: pin a numpy of the major version that torch was built with, or upgrade torch.
    code: |
      import numpy, torch
      assert torch.from_numpy(numpy.ones(2)).numpy().sum() == 2

  - name: torchvision
    packages: [torchvision, torch]
    code: |
      import torch, torchvision
      torchvision.ops.nms(torch.tensor([[0.0, 0, 1, 1]]), torch.ones(1), 0.5)

  - name: tensordict
    packages: [tensordict>=0.3, torch]
    code: |
      import pickle, tensordict, torch
      batch = tensordict.TensorDict({"a": torch.ones(4, 2)}, batch_size=[4])
      assert len(pickle.loads(pickle.dumps(torch.cat(list(batch.chunk(2)))))) == 4

  - name: datasets
    packages: [datasets>=2]
    code: |
      import os
      os.environ.update(HF_HOME=os.getcwd(), HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
      import datasets
      datasets.Dataset.from_dict({"a": [1, 2]}).to_parquet("rows.parquet")
      rows = datasets.load_dataset("parquet", data_files="rows.parquet", cache_dir="cache")["train"]
      assert rows.map(lambda row: {"a": row["a"] + 1}).with_format("numpy")[:]["a"].sum() == 5

  - name: numpy
    packages: [numpy]
    code: |
      import numpy
      assert numpy.allclose(numpy.linalg.inv(numpy.eye(3)) @ numpy.ones(3), 1)
      numpy.random.rand(2), numpy.fft.fft([1, 2])

  - name: scipy
    packages: [scipy]
    code: |
      import scipy.linalg, scipy.sparse, scipy.special
      scipy.linalg.lu(scipy.sparse.identity(2).toarray()), scipy.special.erf(1)

  - name: pandas-parquet
    packages: [pandas, pyarrow]
    code: |
      import pandas
      pandas.DataFrame({"a": [1], "b": ["x"]}).to_parquet("rows.parquet")
      assert pandas.read_parquet("rows.parquet")["b"][0] == "x"

  - name: numba
    packages: [numba]
    code: |
      import numba, numpy
      assert numba.njit(lambda values: values[0] + 1)(numpy.ones(1)) == 2

  - name: scikit-learn
    packages: [scikit-learn]
    code: |
      import sklearn.cluster, sklearn.linear_model
      sklearn.linear_model.LogisticRegression().fit([[0.0], [1.0]], [0, 1])
      sklearn.cluster.KMeans(1, n_init=1).fit([[0.0], [1.0]])

  - name: matplotlib
    packages: [matplotlib]
    code: |
      import matplotlib.figure
      figure = matplotlib.figure.Figure()
      figure.subplots().plot([0, 1])
      figure.savefig("plot.png")

  - name: pillow
    packages: [pillow]
    code: |
      import PIL.Image
      for name in ("a.png", "a.jpg"):
          PIL.Image.new("RGB", (2, 2)).save(name)
          PIL.Image.open(name).load()

  - name: tokenizers
    packages: [tokenizers>=0.13]
    code: |
      import tokenizers
      tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, unk_token="a"))
      assert tokenizers.Tokenizer.from_str(tokenizer.to_str()).encode("a").ids == [0]

  - name: hydra
    packages: [hydra-core>=1.2]
    code: |
      import os, pathlib, hydra
      pathlib.Path("job.yaml").write_text("a: 1\nb: ${a}\n")
      with hydra.initialize_config_dir(os.getcwd(), version_base=None):
          assert hydra.compose("job", ["a=2"]).b == 2

  - name: fastapi
    packages: [fastapi, pydantic]
    code: |
      import asyncio, fastapi, pydantic
      class Body(pydantic.BaseModel):
          number: int
      app, sent = fastapi.FastAPI(), []
      @app.post("/")
      def echo(body: Body):
          return body
      async def receive():
          return {"type": "http.request", "body": b'{"number": 1}'}
      async def send(message):
          sent.append(message)
      scope = {"type": "http", "method": "POST", "path": "/", "query_string": b""}
      scope.update(headers=[(b"content-type", b"application/json")], root_path="")
      asyncio.run(app(scope, receive, send))
      assert sent[0]["status"] == 200, sent
      app.openapi()

  - name: uvicorn
    packages: [uvicorn]
    code: |
      import uvicorn
      async def app(scope, receive, send):
          pass
      uvicorn.Config(app).load()

  - name: aiohttp
    packages: [aiohttp>=3]
    code: |
      import asyncio, aiohttp.test_utils, aiohttp.web
      async def main():
          server = aiohttp.test_utils.TestServer(aiohttp.web.Application(), host="127.0.0.1")
          async with server, aiohttp.ClientSession() as session:
              assert (await session.get(server.make_url("/"))).status == 404
      asyncio.run(main())

  - name: grpc
    packages: [grpcio, protobuf]
    code: |
      from concurrent.futures import ThreadPoolExecutor
      import grpc
      from google.protobuf.wrappers_pb2 import StringValue
      echo = grpc.unary_unary_rpc_method_handler(lambda request, _: request)
      handler = grpc.method_handlers_generic_handler("smoke", {"echo": echo})
      server = grpc.server(ThreadPoolExecutor(1), [handler])
      port = server.add_insecure_port("127.0.0.1:0")
      server.start()
      call = grpc.insecure_channel(f"127.0.0.1:{port}").unary_unary("/smoke/echo")
      assert StringValue.FromString(call(StringValue(value="a").SerializeToString())).value == "a"

  - name: tensorboard-writer
    packages: [tensorboard, torch]
    code: |
      from torch.utils.tensorboard import SummaryWriter
      with SummaryWriter("logs") as writer:
          writer.add_scalar("loss", 1.0, 0)

  - name: openai-client
    packages: [openai>=1]
    code: |
      import openai
      openai.OpenAI(api_key="none", base_url="http://127.0.0.1/v1").chat.completions

  - name: uvloop
    packages: [uvloop]
    code: |
      import asyncio, uvloop
      uvloop.new_event_loop().run_until_complete(asyncio.sleep(0))

  - name: harmony-vocabulary
    packages: [openai-harmony]
    fix: >-
      to serve gpt-oss with no network, put o200k_base.tiktoken into a folder of the image, and set
      TIKTOKEN_ENCODINGS_BASE to that folder.
    code: |
      import openai_harmony
      openai_harmony.load_harmony_encoding(openai_harmony.HarmonyEncodingName.HARMONY_GPT_OSS)
