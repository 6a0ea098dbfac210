"""What is done with a result: correcting teeth and canals, exporting, measuring, comparing and printing."""
