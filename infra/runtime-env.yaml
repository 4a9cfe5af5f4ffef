# Ships this checkout's code with a job, over the image's copy. From the repository's root:
#   ray job submit --runtime-env infra/runtime-env.yaml -- python workflows/end_to_end.py ...
# Ray shows a job's environment to anyone who can list jobs, so credentials, such as HF_TOKEN,
# belong on the nodes.
working_dir: .
excludes: [/docs, /tests, /benchmarks]
env_vars:
  PYTHONPATH: .
