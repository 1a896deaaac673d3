apiVersion: v2
name: store
description: A database whose default affinity asks for a label that no node has. docs/ci.md walks through it.
version: 1.0.0
