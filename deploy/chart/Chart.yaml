apiVersion: v2
name: pawl
description: Keeps Helm releases as they are declared, and runs each operation once
type: application
kubeVersion: ">=1.29.0-0"
# `make chart` replaces both with the version that it packages.
version: 0.0.0-devel
appVersion: devel
