#compdef hone
# The program says which commands and flags may follow. Anything else is a file.
local -a choices=(${(f)"$($words[1] complete ${words[2,CURRENT-1]} 2>/dev/null)"})
[[ $PREFIX == -* ]] || choices=(${choices:#-*})
compadd -a choices || _files
