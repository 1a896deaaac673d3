#!/bin/sh
# Stands in for helm, kustomize and kubectl. It notes how it was called, and then runs the `build` file of the folder
# that it is to build.
PATH=$REAL_PATH
printf '%s\n' "$(basename "$0")" "$@" >>calls
cd "$2" && exec sh ./build
