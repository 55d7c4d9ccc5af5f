# snakemake --profile profiles/slurm, or trigdesign study --profile slurm.
# Add your site's values on the command line:
#   --default-resources "slurm_account='NAME'" "slurm_partition='NAME'"
executor: slurm
jobs: 200
local-cores: 2
# Each retry doubles a job's memory and triples its time.
retries: 2
latency-wait: 60
