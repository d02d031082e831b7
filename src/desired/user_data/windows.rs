//! Windows: a PowerShell block that runs at every start, and calls the image's bootstrap script once.

use super::{Cluster, kubelet_flags};
use crate::config::file::Pool;

const GATE: &str = include_str!("gate.ps1");
const VARIABLES: &str = include_str!("variables.ps1");

/// Every user may read ProgramData. This leaves the folder to the system and the administrators.
const RESTRICT: &str = "icacls $progress /inheritance:r /grant:r '*S-1-5-18:(OI)(CI)F' '*S-1-5-32-544:(OI)(CI)F'";

pub fn render(cluster: &Cluster, pool: &Pool) -> String {
    let options = [
        ("-EKSClusterName", cluster.name.to_owned()),
        ("-APIServerEndpoint", cluster.endpoint.to_owned()),
        ("-Base64ClusterCA", cluster.certificate_authority.clone()),
        ("-DNSClusterIP", cluster.dns_address().unwrap_or_default()),
        ("-ServiceCIDR", cluster.service_cidr.to_owned()),
        ("-KubeletExtraArgs", kubelet_flags(pool).join(" ")),
    ];
    let given = options.iter().filter(|(_, value)| !value.is_empty());
    let options: Vec<_> = given.map(|(name, value)| format!("{name} {}", quoted(value))).collect();
    let (prepare, options) = (prepare(pool), options.join(" `\n  "));
    let (recall, forget) = if prepare.is_empty() {
        ("", "")
    } else {
        ("Set-Variables (Import-Clixml \"$progress\\variables.xml\")\n", "Remove-Item \"$progress\\variables.xml\"\n")
    };
    format!(
        r#"<powershell>
$ErrorActionPreference = 'Stop'
$progress = "$env:ProgramData\poolwright"
if (Test-Path "$progress\joined") {{ exit 0 }}
$null = New-Item -Force -ItemType Directory $progress

{GATE}
{prepare}Wait-ForService
{recall}& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1" `
  {options} 3>&1 4>&1 5>&1 6>&1
if (-not $?) {{ exit 1 }}
$null = New-Item "$progress\joined"
{forget}</powershell>
<persist>true</persist>
"#
    )
}

/// The commands get a file of their own, so that no `exit`, variable or open quote of theirs reaches the gate.
/// What they change in the environment is undone, and saved for the bootstrap, which may run at a later start.
fn prepare(pool: &Pool) -> String {
    if pool.pre_bootstrap_commands.is_empty() {
        return String::new();
    }
    let commands = quoted(&pool.pre_bootstrap_commands.join("\n"));
    format!(
        r#"{VARIABLES}if (-not (Test-Path "$progress\prepared")) {{
  if ($env:OS -eq 'Windows_NT') {{
    $null = {RESTRICT}
    if ($LASTEXITCODE) {{ exit 1 }}
  }}
  Set-Content -Encoding UTF8 -Path "$progress\commands.ps1" -Value {commands}
  $before = [Environment]::GetEnvironmentVariables()
  & "$progress\commands.ps1"
  if (-not $?) {{ exit 1 }}
  $after = [Environment]::GetEnvironmentVariables()
  Export-Clixml -Path "$progress\variables.xml" -InputObject @(Compare-Variables $before $after)
  Set-Variables (Compare-Variables $after $before)
  $null = New-Item "$progress\prepared"
}}
"#
    )
}

/// An expression for `text`, in ASCII and without `<`: the launch agent looks for tags before PowerShell reads any
/// quote, and PowerShell takes typographic quotes for real ones.
fn quoted(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(b'\'') => "''".to_owned(),
        Ok(byte @ (b'\n' | b'\t' | b' '..=b'~')) if byte != b'<' => char::from(byte).to_string(),
        _ => format!("' + [char]{unit} + '"),
    };
    let literal = format!("'{}'", text.encode_utf16().map(escape).collect::<String>());
    if literal.contains("[char]") { format!("({literal})") } else { literal }
}
