//! Windows: a PowerShell block that runs at every start, and calls the image's bootstrap script once.

use super::{Cluster, kubelet_flags};
use crate::config::file::Pool;

const GATE: &str = include_str!("gate.ps1");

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
    format!(
        r#"<powershell>
$ErrorActionPreference = 'Stop'
$progress = "$env:ProgramData\poolwright"
if (Test-Path "$progress\joined") {{ exit 0 }}
$null = New-Item -Force -ItemType Directory $progress

{GATE}
{prepare}Wait-ForService
& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1" `
  {options} 3>&1 4>&1 5>&1 6>&1
if (-not $?) {{ exit 1 }}
$null = New-Item "$progress\joined"
</powershell>
<persist>true</persist>
"#
    )
}

/// The commands get a file of their own, so that no `exit`, variable or open quote of theirs reaches the gate.
fn prepare(pool: &Pool) -> String {
    if pool.pre_bootstrap_commands.is_empty() {
        return String::new();
    }
    let commands = quoted(&pool.pre_bootstrap_commands.join("\n"));
    format!(
        r#"if (-not (Test-Path "$progress\prepared")) {{
  Set-Content -Encoding UTF8 -Path "$progress\commands.ps1" -Value {commands}
  & "$progress\commands.ps1"
  if (-not $?) {{ exit 1 }}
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
