#!/usr/bin/env bash
# Fails if an optimised x86-64 binary has gather or scatter instructions in its Rust code. No kernel asks for one,
# but under AVX-512 the compiler turns plain loops over records into them, and they halve the speed of a scan.
# It reads the binary only, so any CPU will do.
set -euo pipefail
objdump --disassemble --no-show-raw-insn "${1:?usage: check-gathers.sh BINARY}" | awk '
    /^[0-9a-f]+ <.*>:$/ { name = $2; is_rust = name ~ /^<_(ZN|R)/; next }
    is_rust && /%zmm/ { wide++ }
    is_rust && $2 ~ /^vp?(gather|scatter)/ { found[name]++; total++ }
    END {
        for (name in found) print found[name], "in", name
        if (!wide) print "no AVX-512 code in Rust functions: is the binary stripped, or for another CPU?"
        else printf "%d gathers and scatters among %d AVX-512 instructions\n", total, wide
        exit total || !wide
    }' | c++filt
