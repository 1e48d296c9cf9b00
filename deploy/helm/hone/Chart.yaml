apiVersion: v2
name: hone
description: A Hone farm, with a worker on each node of the kinds that it is given
version: 0.1.0
appVersion: 0.1.0
