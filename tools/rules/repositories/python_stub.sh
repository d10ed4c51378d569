%shebang%
# Starts a py_binary or py_test. Bazel's own stub would need a Python on the machine's PATH.
if [ -d "$0.runfiles" ]; then runfiles=$0.runfiles; else runfiles=${RUNFILES_DIR:-${0%.runfiles/*}.runfiles}; fi
case $runfiles in /*) ;; *) runfiles=$PWD/$runfiles ;; esac

PYTHONPATH=
imports='%imports%'
IFS=:
for folder in $imports; do PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$runfiles/$folder; done
unset IFS PYTHONHOME PYTHONOPTIMIZE
export PYTHONPATH PYTHONHASHSEED=0 PYTHONUTF8=1
exec "$runfiles/%python_binary%" -s -P "$runfiles/%main%" "$@"
