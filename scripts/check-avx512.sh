#!/usr/bin/env bash
# Runs programs on an emulated Tiger Lake, for machines without AVX-512. QEMU does not emulate it, so this boots Bochs.
# Needs Debian's bochs, bochs-term, bochsbios, vgabios, isolinux, syslinux-common, genisoimage, cpio and busybox-static.
#
# Usage: scripts/check-avx512.sh KERNEL SILVERPACK [SOURCE...]
# It packs and scans the example, the golden files and any further sources, and compares with this machine's results.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch"/{iso,root/{bin,dev,proc,sources,tmp}}
cp "$1" "$scratch/iso/kernel"
cp "$2" "$scratch/root/bin/silverpack"
cp /bin/busybox "$scratch/root/bin"
strip "$scratch/root/bin/silverpack"
# shellcheck disable=SC2046
cp -L --parents $(ldd "$2" | grep -o '/[^ ]*') "$scratch/root"
cp -RL "$checkout/examples/blocks" "$checkout"/tests/data/v1/*.svp "${@:3}" "$scratch/root/sources"
cd "$scratch"

cat >root/job <<'JOB'
set -e -o pipefail
for source in sources/*; do
    bin/silverpack scan "$source" --format arrow | md5sum
    for codec in auto gorilla; do
        bin/silverpack pack "$source" --codec $codec -o tmp/packed.svp --force
        md5sum <tmp/packed.svp
        bin/silverpack scan tmp/packed.svp --format arrow | md5sum
    done
done
JOB
(cd root && busybox sh job >expected 2>/dev/null)
cat >root/init <<'INIT'
#!/bin/busybox sh
/bin/busybox --install /bin
mount -t proc proc /proc && mount -t devtmpfs dev /dev
bin/silverpack bench sources/runs.svp --json | grep avx512 &&
    sh job 2>/dev/null | diff - expected && echo "AVX-512: passed $(wc -l <expected) comparisons"
poweroff -f
INIT
chmod +x root/init

(cd root && find . | cpio --quiet -o -H newc) >iso/initrd
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 iso
# Linux does not boot with these features as Bochs 2.7 reports them.
options='clearcpuid=xsaves,xsavec,pku,fsrm mitigations=off cryptomgr.notests'
echo "default /kernel initrd=/initrd console=ttyS0,115200 quiet $options" >iso/isolinux.cfg
genisoimage -quiet -o boot.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table iso
cat >bochsrc <<RC
megs: 1024
cpu: model=tigerlake, ips=50000000
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial
display_library: term
sound: driver=dummy
panic: action=fatal
log: /dev/null
RC
echo continue | TERM=vt100 bochs -q -f bochsrc >/dev/null 2>&1 || true
cat serial
grep -q 'AVX-512: passed' serial
