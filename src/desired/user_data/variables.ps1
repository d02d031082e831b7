function Set-Variables($variables) {
  foreach ($variable in $variables) { Set-Item -LiteralPath "env:$($variable.Name)" -Value $variable.Value }
}
# The variables that differ, with the values that they have in $to.
function Compare-Variables($from, $to) {
  @($from.Keys) + @($to.Keys) | Select-Object -Unique | Where-Object { $from[$_] -cne $to[$_] } |
    ForEach-Object { @{Name = $_; Value = $to[$_]} }
}
