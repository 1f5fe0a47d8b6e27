# Completion of backplane for fish. The program itself says what may come next.

function __backplane_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l typed (commandline --current-token --tokenize)
    set -l program (string replace --regex '^~/' "$HOME/" -- $words[1])
    set -l answer ($program __complete $words[2..] "$typed" 2>/dev/null)
    or return

    set -l lead "$answer[2]"
    set -l rest (string sub --start (math (string length -- "$lead") + 1) -- "$typed")
    set -l offered $answer[3..]
    switch $answer[1]
        case files
            set --append offered (__fish_complete_path "$rest")
        case folders
            set --append offered (__fish_complete_directories "$rest" "")
    end
    string join \n -- "$lead"$offered
end

complete --command backplane --no-files --arguments '(__backplane_complete)'
