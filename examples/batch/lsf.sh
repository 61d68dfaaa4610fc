#!/bin/bash
#BSUB -J phasewatch -nnodes 2 -W 1:00
#BSUB -wa TERM -wt 2
# Two minutes before the time limit, phasewatch is told to save the runs that have finished.
#
# In phasewatch.toml: launcher = "jsrun" and ranks = 8. The job needs no network; afterwards,
# from a node that has one: phasewatch upload result-JOBID.json
set -e
cd "$LS_SUBCWD"
exec phasewatch run -o "result-$LSB_JOBID.json"
