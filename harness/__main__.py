from clproof.harness.cli import main

main()
