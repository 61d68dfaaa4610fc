#!/bin/bash
#SBATCH --job-name=phasewatch --nodes=2 --ntasks-per-node=4 --gpus-per-task=1 --time=01:00:00
#SBATCH --signal=B:TERM@120
# Two minutes before the time limit, phasewatch is told to save the runs that have finished.
#
# In phasewatch.toml: launcher = "srun" and ranks = 8. The job needs no network; afterwards,
# from a node that has one: phasewatch upload result-JOBID.json
set -e
cd "$SLURM_SUBMIT_DIR"
exec phasewatch run -o "result-$SLURM_JOB_ID.json"
