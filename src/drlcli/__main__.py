from drlcli.cli.main import console

console()
