from failtrace.cli import main

main(prog_name="failtrace")
