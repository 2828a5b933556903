#!/bin/bash
# Stands in for the script of a Spark distribution. As there, Spark's launcher works out the java command.
SPARK_HOME=$(cd "$(dirname "$0")/.." && pwd)
export SPARK_HOME SPARK_CONF_DIR=$SPARK_HOME/conf SPARK_SCALA_VERSION=2.12 SPARK_LOCAL_IP=127.0.0.1

launcher() {
  java -Xmx128m -cp "$SPARK_HOME/jars/*" org.apache.spark.launcher.Main org.apache.spark.deploy.SparkSubmit "$@"
}

# The launcher prints a line that holds only a NUL, and then the command's words, each ended by a NUL.
{ read -r && mapfile -d '' words; } < <(launcher "$@") || exit 1
exec "${words[@]}"
