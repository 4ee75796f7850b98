#!/bin/bash
# Runs a command under srun and, if it fails, says which rank is to blame:  sbatch [options] self-diagnosing.sbatch COMMAND...
evidence=$PWD/evidence/$SLURM_JOB_ID
mkdir -p "$evidence"
export NCCL_DEBUG=INFO NCCL_DEBUG_FILE=$evidence/nccl.%h.%p.log PYTHONFAULTHANDLER=1
export TORCH_FR_BUFFER_SIZE=2000 TORCH_NCCL_TRACE_BUFFER_SIZE=2000 TORCH_NCCL_DUMP_ON_TIMEOUT=1
export TORCH_FR_DUMP_TEMP_FILE=$evidence/trace_ TORCH_NCCL_DEBUG_INFO_TEMP_FILE=$evidence/trace_

# The wait gives the other ranks two minutes to write their dumps after the first one has ended.
srun --label --wait=120 "$@" 2>&1 | tee "$evidence/output.log"
status=${PIPESTATUS[0]}

if [ "$status" -ne 0 ]; then
    ranklens diagnose "$evidence"
    ranklens diagnose "$evidence" --print hosts > "$evidence/hosts"
    ranklens report "$evidence" -o "$evidence/report.html"
fi
exit "$status"
