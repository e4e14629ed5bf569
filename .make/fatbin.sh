#!/bin/bash
# fatbin.sh TOOLS PTX OUT: assembles PTX for each family of GPUs that the toolkit in the folder
# TOOLS knows. Without a toolkit OUT is empty, and the driver compiles the PTX at run time.
set -euo pipefail
tools=$1 ptx=$2 out=$3

: >"$out"
[[ -x $tools/ptxas && -x $tools/fatbinary ]] || exit 0

known=$("$tools/ptxas" --help)
images=()
for sm in 70 75 80 90 100 110 120; do
    [[ $known == *"'sm_$sm'"* ]] || continue
    "$tools/ptxas" --gpu-name "sm_$sm" --output-file "$out.$sm" "$ptx"
    images+=("--image3=kind=elf,sm=$sm,file=$out.$sm")
done
"$tools/fatbinary" --64 --create="$out" "${images[@]}"
rm -f "$out".*
