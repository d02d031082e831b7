function Wait-ForService {
  $metadata = 'http://169.254.169.254/latest'
  $last = 'unset'
  while ($true) {
    # The state is a 404 until Auto Scaling has set it, and a token may expire during hibernation.
    try {
      $token = Invoke-RestMethod -Method Put -TimeoutSec 5 -Headers @{'X-aws-ec2-metadata-token-ttl-seconds' = '60'} -Uri "$metadata/api/token"
      $state = Invoke-RestMethod -TimeoutSec 5 -Headers @{'X-aws-ec2-metadata-token' = "$token"} -Uri "$metadata/meta-data/autoscaling/target-lifecycle-state"
    } catch {
      $state = 'unknown'
    }
    if ("$state" -in 'InService', 'Standby', 'Detached') { return }
    if ($state -ne $last) { Write-Output "poolwright: waiting for InService; the target lifecycle state is $state" }
    $last = $state
    Start-Sleep -Seconds 2
  }
}
