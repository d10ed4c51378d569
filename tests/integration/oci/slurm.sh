#!/bin/bash
# Starts a Slurm of two nodes, submits one job as an ordinary user, and prints its output.
# It runs as root in namespaces of its own, so it has only loopback and leaves no process behind.
# Usage: slurm.sh APPTAINER_PREFIX SIF SCRIPT ARGUMENT...
set -euo pipefail

# The user must be able to read all that the job needs, and the real /tmp may hold these files.
top=/mnt
mount -t tmpfs -o mode=755 none $top
mkdir $top/{apptainer,job,tmp,state,first,second}
touch $top/job/image.sif
mount --bind "$1" $top/apptainer
mount --bind "$2" $top/job/image.sif
install -m 755 "$3" $top/job/script
shift 3
chmod 1777 $top/tmp
chown nobody $top/job
mount --bind $top/tmp /tmp
mount -t tmpfs none /run
cp /etc/passwd $top/passwd
sed -i "s|^\(nobody:.*:\)[^:]*\(:[^:]*\)$|\1$top/job\2|" $top/passwd
mount --bind $top/passwd /etc/passwd
mknod -m 666 $top/fuse c 10 229
mount --bind $top/fuse /dev/fuse
hostname localhost
ip link set lo up
# Slurm and Ray ignore a machine that has no address but 127.0.0.1.
ip address add 192.0.2.1/32 dev lo
ip route add default dev lo src 192.0.2.1

export SLURM_CONF=$top/slurm.conf PATH=$top/apptainer/bin:/usr/sbin:/usr/bin
cat >$SLURM_CONF <<END
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
StateSaveLocation=$top/state
SlurmdSpoolDir=$top/%n
SlurmdPidFile=$top/%n.pid
SlurmctldLogFile=$top/slurmctld.log
SlurmdLogFile=$top/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
PropagateResourceLimits=NONE
NodeName=first NodeHostname=localhost NodeAddr=192.0.2.1 Port=7001 CPUs=2
NodeName=second NodeHostname=localhost NodeAddr=192.0.2.1 Port=7002 CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
END
mkdir /run/munge
head -c 128 /dev/urandom >$top/munge.key
chmod 600 $top/munge.key
munged --force --key-file=$top/munge.key --log-file=$top/munge.log --seed-file=$top/munge.seed
slurmctld
slurmd -N first
slurmd -N second

cd $top/job
status=0
HOME=$top/job timeout 900 setpriv --reuid=nobody --regid=nogroup --clear-groups \
  sbatch --wait --output=output script image.sif "$@" || status=$?
cat output || tail $top/*.log
exit $status
