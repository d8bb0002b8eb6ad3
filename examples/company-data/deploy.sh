#!/bin/sh
# Stands in for a real deployment.
echo "deployed $1 $2" | tee -a deployed.log
