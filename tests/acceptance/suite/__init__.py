"""What only an AWS account can settle. `docs/acceptance.md` is the manual.

account    whose credentials these are, which names are ours, and how long to wait
base       the network, cluster and topic that the checks share
sweep      finds what any run has made, by name alone, and removes it
checks     what a check is, and the report
programs   builds and runs the Rust programs
contract, standby, sizes, replies, policies   the checks

All but `contract` and `policies` call AWS through boto3 alone, and so share no logic with the product.
"""
