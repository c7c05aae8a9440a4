from flawlens.cli.app import main

main()
