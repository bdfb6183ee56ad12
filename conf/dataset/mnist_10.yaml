# All ten digits of MNIST, on its publishers' test split. From data_dir, else OpenML.
source: mnist
digits: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
paper_epochs: 300
