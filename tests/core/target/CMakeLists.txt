hone_test(target_test hone_target)
