# This runs in the AM's container, before its command. Plan.Apply sets the variables in lower case that it uses,
# and leaves out these comments. It must work on bash 3.2, and start no process that stays in the container's tree.

say() {
  echo "yarngate-am: $*" >&2
  echo "yarngate-am: $*" >>"$logs/$log"
}

# A submission does not show the AM's release, but the name of its jar does. It is 0 if there is no such jar.
find_hadoop() {
  local IFS=: jar
  hadoop=0
  for jar in $CLASSPATH ./*.jar ./*/lib/*.jar; do
    if [[ $jar =~ (^|/)hadoop-(yarn|client)-api-([0-9]+)\.([0-9]+)[^/]*\.jar$ && -e $jar ]]; then
      hadoop=$((10#${BASH_REMATCH[3]} * 100 + 10#${BASH_REMATCH[4]}))
      return
    fi
  done
}

# These run in a shell of their own, under a time limit. Its stderr has the cause of a failure.
download() {
  exec 3<>"/dev/tcp/$1/$2" || return
  printf 'GET %s HTTP/1.0\r\n\r\n' "$3" >&3
  local line status
  read -r line status <&3
  if [[ $status != 200* ]]; then
    status=${status%$'\r'}
    echo "it answers ${status:-nothing}" >&2
    return 1
  fi
  while read -r line <&3 && [[ $line != $'\r' ]]; do :; done
  command -p cat <&3 >"$4"
}

# It tries again until its patience ends, since the gateway may be restarting.
fetch() {
  local until=$((SECONDS + patience))
  while :; do
    cause=$(command -p timeout "$patience" /bin/bash -c "$(declare -f download); download \"\$@\"" bash \
      "$host" "$port" "$route$hash" "$relay" 2>&1)
    case $? in
    0)
      [[ $(command -p sha256sum "$relay") == "$hash "* ]] && command -p chmod 700 "$relay" && return
      cause="what it sent does not have the SHA-256 $hash"
      ;;
    124) cause="no answer in $patience s" ;;
    *) cause=${cause%%$'\n'*} cause=${cause##*: } ;;
    esac
    ((SECONDS < until)) || return
    command -p sleep 1
  done
}

start_relay() {
  local container
  if [[ -z $relay ]]; then
    say "this node is $HOSTTYPE, and the gateway has the relay only for $processors; put a build for it beside yarngate"
    return 1
  fi
  if [[ -n $hash ]] && ! fetch; then
    say "cannot fetch the relay from the gateway at $host:$port: $cause; set \`advertise\` to an address that nodes reach, or set \`staging\`"
    return 1
  fi
  # The subshell ends at once, so the relay is nobody's child, and the NM does not charge its memory to the AM.
  # The AM's processes inherit this pipe, by which the relay knows when the last of them has gone.
  exec 9< <(YARNGATE_AM_PLAN=$plan "$PWD/$relay" "$$" "$hadoop" "$old_engine" "$logs" &)
  if ! read -r container <&9; then
    exec 9<&-
    [[ -s $logs/stderr ]] && ((required)) || say "$PWD/$relay did not start"
    return 1
  fi
  export CONTAINER_ID=$container AM_CONTAINER_ID=$container HADOOP_TOKEN_FILE_LOCATION=$PWD/$tokens
}

logs=$YARNGATE_AM_LOG_DIR
plan=$YARNGATE_AM_PLAN
unset YARNGATE_AM_LOG_DIR YARNGATE_AM_PLAN
find_hadoop

# Settings that name the old RPC engine for HDFS break every JVM that has the new one, and so the workers need the agent too.
old_engine=0
if ((hadoop >= new_engine)) &&
  LC_ALL=C command -p grep -qsE 'NamenodeProtocolPB.{1,40}\.ProtobufRpcEngine([^2]|$)' ./*.xml ./*.pb; then
  old_engine=1
fi

# An AM that may not need the relay, and cannot have it, starts without it, as it would with no gateway.
if ((required)); then
  log=stderr
  start_relay || exit 1
elif ((wanted || old_engine || hadoop && (hadoop < before || since && hadoop >= since))); then
  log=yarngate-am.log
  start_relay
fi
