format: 1
images: {cpu: team, rocm: rocm_gfx942, cuda: cuda_sm90}

files:
  test_function_tool_on_cpu.py: {cases: 32}
  test_mixed_tools_on_cpu.py: {cases: 10}

own_files:
  test_additions.py: {cases: 2}
