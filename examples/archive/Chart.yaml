apiVersion: v2
name: archive
description: A volume that exists only while a value asks for it
version: 1.0.0
