wait_for_service() {
  local metadata=http://169.254.169.254/latest token state last=unset
  local -a get=(curl --silent --fail --noproxy '*' --max-time 5)
  while true; do
    # The state is a 404 until Auto Scaling has set it, and a token may expire during hibernation.
    token=$("${get[@]}" -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$metadata/api/token") &&
      state=$("${get[@]}" -H "X-aws-ec2-metadata-token: $token" "$metadata/meta-data/autoscaling/target-lifecycle-state") ||
      state=unknown
    case $state in InService | Standby | Detached) return 0 ;; esac
    [[ $state == "$last" ]] || echo "poolwright: waiting for InService; the target lifecycle state is $state"
    last=$state
    sleep 2
  done
}
