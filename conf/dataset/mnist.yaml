# Any two or more digits of MNIST: dataset.digits=[2,7]. From data_dir, else OpenML.
source: mnist
digits: [4, 9]
paper_epochs: 300
