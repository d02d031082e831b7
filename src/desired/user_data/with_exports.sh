source "$0"
# A proxy cannot reach the metadata of this instance.
poolwright_direct=${no_proxy:-$NO_PROXY}
if [[ -n $http_proxy$HTTP_PROXY$all_proxy$ALL_PROXY && $poolwright_direct != "*" && ,$poolwright_direct, != *,169.254.169.254,* ]]; then
  export no_proxy=${poolwright_direct:+$poolwright_direct,}169.254.169.254
fi
exec "$@"
