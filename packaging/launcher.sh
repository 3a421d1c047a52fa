#!/bin/sh
self=$0
if [ -L "$self" ]; then self=$(readlink -f "$self"); fi
case $self in */*) ;; *) self=./$self ;; esac
exec "${self%/*}/@PYTHON@" -I -B -m wardgate_kit @ENTRY@ "$@"
