#!/usr/bin/env bash
# Runs programs on an emulated Tiger Lake, for machines without AVX-512. QEMU does not emulate it, so this boots Bochs.
# Needs Debian's bochs, bochs-term, bochsbios, vgabios, isolinux, syslinux-common, genisoimage, cpio and busybox-static.
#
# Usage: scripts/check-avx512.sh KERNEL SILVERPACK [TEST_BINARY [FILTER...]]
# It packs and scans the example on each SIMD level, compares with this machine's results, and then runs the tests.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{iso,root/{bin,dev,proc,tmp}}
cp "$1" "$work/iso/kernel"
cp "$2" "$work/root/bin/silverpack"
[ $# -lt 3 ] || cp "$3" "$work/root/bin/tests"
cp /bin/busybox "$work/root/bin"
strip "$work"/root/bin/{silverpack,tests} 2>/dev/null || true
# shellcheck disable=SC2046
cp -RL --parents $(ldd "$2" | grep -o '/[^ ]*') "$checkout"/{examples,tests/data} "$work/root"

cat >"$work/root/job" <<JOB
for codec in auto gorilla; do
    silverpack pack "$checkout/examples/blocks" --codec \$codec -o \$codec.svp --force 2>/dev/null
    md5sum <\$codec.svp
done
for source in "$checkout/examples/blocks" auto.svp gorilla.svp "$checkout"/tests/data/v1/*.svp; do
    silverpack scan "\$source" --format arrow 2>/dev/null | md5sum
done
JOB
(cd "$work" && PATH=$work/root/bin:$PATH sh root/job >root/expected)
cat >"$work/root/init" <<INIT
#!/bin/busybox sh
/bin/busybox --install /bin
mount -t proc proc /proc && mount -t devtmpfs dev /dev && cd /tmp
silverpack bench "$checkout/tests/data/v1/runs.svp" --json | grep avx512 &&
    sh /job | diff - /expected && { [ ! -e /bin/tests ] || tests --test-threads 1 ${*:4}; } && echo "AVX-512: passed"
poweroff -f
INIT
chmod +x "$work/root/init"

cd "$work"
(cd root && find . | cpio --quiet -o -H newc) >iso/initrd
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 iso
# Bochs 2.7 misreports the size of the compacted XSAVE area, and of protection keys' part of it.
echo 'default /kernel initrd=/initrd console=ttyS0 quiet mitigations=off clearcpuid=xsaves,xsavec,pku' >iso/isolinux.cfg
genisoimage -quiet -o boot.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table iso
cat >bochsrc <<RC
megs: 1024
cpu: model=tigerlake, ips=200000000
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=${SERIAL_LOG:=$work/serial}
display_library: term
sound: driver=dummy
panic: action=fatal
log: /dev/null
RC
echo continue | TERM=vt100 bochs -q -f bochsrc >/dev/null 2>&1 || true
cat "$SERIAL_LOG"
grep -q 'AVX-512: passed' "$SERIAL_LOG"
