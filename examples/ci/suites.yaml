format: 1
images: {cpu: team}

files:
  test_function_tool_on_cpu.py: {cases: 32}
  test_mixed_tools_on_cpu.py: {cases: 10}

own_files:
  test_additions.py: {cases: 2}
  test_grpo.py: {cpus: 2, memory_gb: 10, timeout: long, slow: true}
