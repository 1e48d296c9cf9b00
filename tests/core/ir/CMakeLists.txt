hone_test(ir_test hone_language)
